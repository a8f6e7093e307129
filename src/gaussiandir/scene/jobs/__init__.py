"""Quality reports, DICOM, sequences and cohorts in Slicer. One batch module does the work, on files."""
