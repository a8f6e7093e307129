"""DICOM series and registration objects, in and out."""
