"""Registration of fundus photographs, on arrays. Points are (x, y) pixels, and x is the column."""
