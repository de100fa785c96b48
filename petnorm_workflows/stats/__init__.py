"""Agreement between methods, group comparison and cluster inference."""
