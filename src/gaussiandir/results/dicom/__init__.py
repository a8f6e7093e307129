"""Results to and from DICOM."""
