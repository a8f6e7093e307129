"""Every command, in the order of `--help`. One of two words belongs to the family that its first word names."""

from gaussiandir.commands import carrying, composing, dense, dicom, registration, retina, scoring, series

COMMANDS = {
    command.name: command
    for command in (
        registration.REGISTER,
        carrying.WARP,
        carrying.EXPORT,
        composing.COMPOSE,
        scoring.EVALUATE,
        scoring.QUALITY_REPORT,
        dicom.DICOM_LIST,
        dicom.DICOM_EXPORT,
        dicom.CONTOURS,
        dicom.DOSE,
        series.SEQUENCE,
        series.COHORT,
        dense.DENSE_REGISTER,
        dense.DENSE_TRAIN,
        dense.DENSE_VALIDATE,
        retina.RETINA_REGISTER,
        retina.RETINA_BENCHMARK,
        registration.DEMO,
        registration.DOCTOR,
    )
}
FAMILIES = {
    "dicom": "DICOM: list the series in a folder, or write a result for a planning system.",
    "dense": "Volumes of any size, such as cleared brains, and the Dense Deformation Network.",
    "retina": "Fundus photographs: register a pair, or compare the methods on many.",
}
