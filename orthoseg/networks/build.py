"""Settings in, network out."""

from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.settings import NetworkSettings

Network = LeafInst


def build_network(settings: NetworkSettings, class_count: int, *, pretrained: bool) -> Network:
    return LeafInst(settings, class_count, pretrained=pretrained)
