"""DICOM-RT structure sets and doses, and the geometry of contours."""
