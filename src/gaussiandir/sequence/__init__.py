"""4DCT and cine MRI: every phase registered to one of them."""
