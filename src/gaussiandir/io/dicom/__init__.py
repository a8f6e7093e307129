"""DICOM. Reading images (tags, slices, folders, phases, series) works without pydicom; the rest needs it."""
