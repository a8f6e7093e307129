"""The nodes that make up one display."""

from gaussiandir.scene.core.result import Node

DISPLAY_ATTRIBUTE = "GaussianDIR.Display"


class NodeGroup:
    """Finds its nodes through the owner's references, so they are reused, and survive saving and renaming."""

    def __init__(self, owner: Node, name: str) -> None:
        self._owner, self._name, self._prefix = owner, name, f"Displays.{name}."

    @property
    def scene(self) -> Node:
        return self._owner.GetScene()

    def get(self, role: str) -> Node:
        return self._owner.GetNodeReference(self._prefix + role)

    def ensure(self, role: str, class_name: str, name: str, *, hidden: bool = False) -> Node:
        if (node := self.get(role)) is None:
            node = self.scene.CreateNodeByClass(class_name)
            node.UnRegister(None)
            node.SetName(f"GaussianDIR {name}")
            # Selectors read these two once, as the node is added.
            node.SetHideFromEditors(hidden)
            node.SetAttribute(DISPLAY_ATTRIBUTE, self._name)
            self.scene.AddNode(node)
            self._owner.SetNodeReferenceID(self._prefix + role, node.GetID())
        if node.IsA("vtkMRMLDisplayableNode"):
            node.CreateDefaultDisplayNodes()
        return node

    def nodes(self) -> list[Node]:
        return [node for role in self._roles() if (node := self.get(role)) is not None]

    def remove(self, role: str) -> None:
        if (node := self.get(role)) is None:
            return
        self._owner.SetNodeReferenceID(self._prefix + role, None)
        if node.IsA("vtkMRMLDisplayableNode"):
            # Last first: a legend must go before the display node that it describes.
            for index in reversed(range(node.GetNumberOfDisplayNodes())):
                if (display := node.GetNthDisplayNode(index)) is not None:
                    # A transform's display makes a colour node of its own.
                    colours = display.GetColorNode() if display.IsA("vtkMRMLTransformDisplayNode") else None
                    self.scene.RemoveNode(display)
                    if colours is not None and colours.GetSingletonTag() is None:
                        self.scene.RemoveNode(colours)
        if (storage := node.GetStorageNode()) is not None:
            self.scene.RemoveNode(storage)
        self.scene.RemoveNode(node)

    def clear(self) -> None:
        # Colour tables go last, because views complain about a legend without one.
        for role in sorted(self._roles(), key=self._is_colours):
            self.remove(role)

    def _is_colours(self, role: str) -> bool:
        node = self.get(role)
        return node is not None and bool(node.IsA("vtkMRMLColorNode"))

    def _roles(self) -> list[str]:
        roles = map(self._owner.GetNthNodeReferenceRole, range(self._owner.GetNumberOfNodeReferenceRoles()))
        return [role.removeprefix(self._prefix) for role in roles if role.startswith(self._prefix)]
