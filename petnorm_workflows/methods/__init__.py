"""The registration methods: plain functions from volumes to transforms."""
