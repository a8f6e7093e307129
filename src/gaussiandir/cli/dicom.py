"""DICOM: list the series in a folder, or write a result for a planning system."""

from gaussiandir.cli import dicom_export, dicom_list

COMMANDS = {"list": dicom_list, "export": dicom_export}
