"""DICOM. Importing tags, names, slices or series does not load pydicom, which waits until a DICOM file is met."""
