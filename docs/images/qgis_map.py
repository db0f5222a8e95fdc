"""Runs in QGIS's own Python: `qgis_map.py PROJECT PICTURE` draws its layer panel and map."""

import sys

from qgis import core, gui
from qgis.PyQt.QtWidgets import QSplitter


def draw(project_file: str, picture: str) -> None:
    window, panel, canvas = QSplitter(), gui.QgsLayerTreeView(), gui.QgsMapCanvas()
    project = core.QgsProject.instance()
    project.read(project_file)
    layers = project.layerTreeRoot()
    panel.setModel(core.QgsLayerTreeModel(layers, panel))
    panel.layerTreeModel().setFlag(core.QgsLayerTreeModel.AllowNodeChangeVisibility)
    canvas.setDestinationCrs(project.crs())
    canvas.setLayers(layers.checkedLayers())
    canvas.enableAntiAliasing(True)
    for part in (panel, canvas):
        window.addWidget(part)
    window.resize(1100, 620)
    window.setSizes([300, 800])
    window.show()
    canvas.zoomToFullExtent()
    canvas.zoomByFactor(0.5)
    core.QgsApplication.processEvents()
    canvas.waitWhileRendering()
    window.grab().save(picture, quality=75)


if __name__ == "__main__":
    application = core.QgsApplication([], True)
    application.initQgis()
    draw(*sys.argv[1:])
