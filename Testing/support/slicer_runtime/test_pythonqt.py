import pytest
import qt

pytestmark = pytest.mark.usefixtures("desktop")


def test_properties_are_attributes():
    spin = qt.QSpinBox()
    spin.value = 3
    spin.setMaximum(7)
    spin.enabled = False
    assert (spin.value, spin.maximum, spin.enabled, spin.isEnabled()) == (3, 7, False, False)
    with pytest.raises(TypeError):
        spin.value()
    with pytest.raises(AttributeError, match="not writable"):
        spin.text = "4"
    table = qt.QTableWidget(2, 3)
    table.horizontalHeader().stretchLastSection = True
    assert (table.rowCount, table.horizontalHeader().stretchLastSection) == (2, True)


def test_only_python_subclasses_take_new_attributes():
    class Mine(qt.QWidget):
        pass

    mine = Mine()
    mine.anything = 1
    mine.toolTip = "tip"
    assert (mine.anything, mine.property("toolTip")) == (1, "tip")
    with pytest.raises(AttributeError):
        qt.QWidget().anything = 1


def test_enums_are_ints():
    box = qt.QCheckBox()
    box.checked = True
    assert box.checkState() == qt.Qt.Checked == 2
    assert qt.QSizePolicy.Expanding == 7
    label = qt.QLabel()
    label.alignment = 2
    assert label.alignment == qt.Qt.AlignRight


def test_slots_get_only_the_arguments_they_take():
    button, calls = qt.QPushButton(), []
    button.checkable = True

    def bare():
        calls.append("bare")

    button.connect("clicked(bool)", bare)
    button.connect("toggled(bool)", calls.append)
    button.connect("clicked()", lambda value="default": calls.append(value))
    button.clicked.connect(lambda: calls.append("attribute"))
    button.click()
    assert calls == [True, "bare", "default", "attribute"]
    assert button.disconnect("clicked(bool)", bare)
    button.click()
    assert calls[4:] == [False, "default", "attribute"]
    with pytest.raises(AttributeError, match="no signal"):
        button.connect("pushed()", bare)


@pytest.mark.parametrize("source", ["string", "attribute", "timer", "observer"])
def test_exceptions_in_callbacks_are_raised(desktop, source):
    def fail(*_):
        raise ZeroDivisionError

    button = qt.QPushButton()
    node = desktop.scene.AddNewNodeByClass("vtkMRMLTextNode")
    connect = {
        "string": lambda: button.connect("clicked()", fail),
        "attribute": lambda: button.clicked.connect(fail),
        "timer": lambda: qt.QTimer.singleShot(0, fail),
        "observer": lambda: node.AddObserver("ModifiedEvent", fail),
    }
    connect[source]()
    with pytest.raises(ZeroDivisionError):
        button.click()
        node.Modified()
        desktop.wait_until(lambda: False, timeout=2)
    node.RemoveObservers("ModifiedEvent")
