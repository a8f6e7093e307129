"""The DICOM, 4D and Cohorts module."""
