"""The dense panel's words for the command line's flags."""

DENSE_WORDING = {
    r"Give x, y and z in micrometres, as in --voxelSize (\S+);.*": r"Enter x, y and z under Voxel size, as in \1.",
    r"--voxel(-size|Size) ": "",
    r"Pass --workers 0\b": "Set Workers to 0",
    r" --memory\b": " Memory",
    r" --scheduler\b": " Scheduler",
    r"--tlsCaFile, --tlsCert and --tlsKey": "TLS authority, TLS certificate and TLS key",
    r"Repeat that training's command": "Choose that training's volumes and settings",
    r"run the same command again": "register the same volumes again",
}
