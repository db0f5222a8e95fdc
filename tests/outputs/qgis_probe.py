"""Runs inside QGIS's own Python: `qgis_probe.py ACTION FOLDER`. Prints what it found as JSON."""

import json
import os
import sys
import warnings
from pathlib import Path

from qgis import core, gui
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument


def render(layers, extent, crs, path):
    settings = core.QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(crs)
    settings.setOutputSize(QSize(1200, 850))
    settings.setBackgroundColor(QColor("white"))
    settings.setExtent(extent)
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(str(path))


def describe(layer):
    found = {"valid": layer.isValid(), "crs": layer.crs().authid(), "source": layer.source()}
    if not layer.isValid():
        return found
    found["renderer"] = layer.renderer().type()
    if isinstance(layer, core.QgsVectorLayer):
        items = layer.renderer().legendSymbolItems()
        found["legend"] = [item.label() for item in items]
        found["colours"] = [item.symbol().color().name() for item in items]
        found["labelled"] = layer.labelsEnabled()
        found["asks"] = layer.editFormConfig().suppress() != core.QgsEditFormConfig.SuppressOn
        if "class" in layer.fields().names():
            found["new_class"] = core.QgsVectorLayerUtils.createFeature(layer)["class"] or None
        if isinstance(layer.renderer(), core.QgsRuleBasedRenderer):
            found["matches"] = [
                len(list(layer.getFeatures(rule.filterExpression())))
                for rule in layer.renderer().rootRule().children()
                if not rule.isElse()
            ]
    return found


def open_project(folder):
    project = core.QgsProject.instance()
    assert project.read(str(folder / "survey.qgs"))
    return project


def print_layout(project, path):
    """Export it, and say what it holds."""
    [layout] = project.layoutManager().printLayouts()
    core.QgsLayoutExporter(layout).renderPageToImage(0, dpi=80).save(str(path))
    return {
        "texts": {name: layout.itemById(name).currentText() for name in ("title", "answer")},
        "layers": [layer.name() for layer in layout.itemById("map").layers()],
    }


def look(folder):
    """Open the project, and each layer as if it were dragged in; draw both."""
    canvas = gui.QgsMapCanvas()
    canvas.setObjectName("theMapCanvas")
    project = open_project(folder)
    document = QDomDocument()
    document.setContent((folder / "survey.qgs").read_text(encoding="utf-8"))
    canvas.readProject(document)
    extent, tree = canvas.extent(), project.layerTreeRoot()
    render(tree.checkedLayers(), extent, project.crs(), folder / "project.png")
    for layer in tree.layerOrder():
        if layer.source().endswith("density.tif"):
            render([layer], extent, project.crs(), folder / "density.png")
    parts = core.QgsProviderRegistry.instance().querySublayers(str(folder / "survey.gpkg"))
    dragged = {part.name(): core.QgsVectorLayer(part.uri(), part.name(), "ogr") for part in parts}
    return {
        "crs": project.crs().authid(),
        "layout": print_layout(project, folder / "layout.png"),
        "project": {layer.name(): describe(layer) for layer in tree.layerOrder()},
        "dragged": {name: describe(each) for name, each in dragged.items() if each.isSpatial()},
    }


def edit(folder):
    """What a person does: delete two plants, click one, draw round it, restyle and save."""
    project = open_project(folder)
    layers = {each.source().rpartition("=")[2]: each for each in project.mapLayers().values()}
    plants = layers["plants"]
    counted = list(plants.getFeatures('"counted"'))
    place = counted[0].geometry().centroid()
    with core.edit(plants):
        plants.deleteFeatures([feature.id() for feature in counted[:2]])
    for name, shape in (("added_points", place), ("checked_areas", place.buffer(1, 4))):
        with core.edit(layers[name]):
            layers[name].addFeature(core.QgsVectorLayerUtils.createFeature(layers[name], shape))
    symbol = core.QgsFillSymbol.createSimple({"color": "#123456"})
    layers["plots"].setRenderer(core.QgsSingleSymbolRenderer(symbol))
    layers["plots"].saveStyleToDatabase("mine", "", True, "")
    assert project.write()
    project.clear()
    return {}


def tick(folder):
    """Tick every sample patch."""
    project = open_project(folder)
    [patches] = (each for each in project.mapLayers().values() if "sample_patches" in each.source())
    column = patches.fields().indexOf("checked")
    with core.edit(patches):
        for fid in patches.allFeatureIds():
            patches.changeAttributeValue(fid, column, True)
    widget = patches.editorWidgetSetup(column).type()
    project.clear()
    return {"widget": widget}


def mend_leaves(folder):
    """Tick the first leaf as good, and split the second in two."""
    project = open_project(folder)
    [leaves] = project.mapLayersByName("Leaves by LGCI")
    box = leaves.getFeature(2).geometry().boundingBox()
    with core.edit(leaves):
        leaves.changeAttributeValue(1, leaves.fields().indexOf("good"), True)
        leaves.selectByIds([2])
        ends = (box.yMinimum() - 1, box.yMaximum() + 1)
        # QGIS 3.22 calls this form deprecated, and refuses a QgsLineString.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            leaves.splitFeatures([core.QgsPointXY(box.center().x(), y) for y in ends])
    project.clear()
    return {}


application = core.QgsApplication([], True)
application.initQgis()
messages = []
application.messageLog().messageReceived.connect(
    lambda text, tag, level: messages.append(f"{tag}: {text}") if level in (1, 2) else None
)
actions = {action.__name__: action for action in (look, edit, tick, mend_leaves)}
result = actions[sys.argv[1]](Path(sys.argv[2]))
print(json.dumps({**result, "messages": messages}), flush=True)
# QGIS's bindings can crash while the interpreter takes them apart.
os._exit(0)
