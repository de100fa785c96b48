"""Each method's stages in order, and the runner that needs no Nipype."""
