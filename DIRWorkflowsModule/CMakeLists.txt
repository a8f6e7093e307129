slicerMacroBuildScriptedModule(
  NAME DIRWorkflowsModule
  SCRIPTS DIRWorkflowsModule.py
  )
