# The package goes beside the scripted modules, because Slicer puts that folder on Python's path.
file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS gaussiandir/*.py)
file(GLOB_RECURSE resources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS gaussiandir/*)
list(FILTER resources EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")

ctkMacroCompilePythonScript(
  TARGET_NAME GaussianDIRPackage
  SCRIPTS "${scripts}"
  RESOURCES "${resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

install(FILES ../LICENSE DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/gaussiandir COMPONENT RuntimeLibraries)
