"""Which empty sites are really missing plants: the outlines, a person and the picture decide."""

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from scipy.spatial import KDTree

from orthoseg.analysis.context import Context
from orthoseg.analysis.site_pictures import SitePictures
from orthoseg.measure import sites
from orthoseg.measure.results import Floats
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.measure.sites import MISSING, XY_M
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Indices
from orthoseg.notices import notify
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import REFINED, read_candidates
from orthoseg.survey.missing import deleted_plants, deleted_sites, stored_looks
from orthoseg.survey.record import Survey
from orthoseg.survey.verification import checked_ground

_LEAST_SIZE = 0.1
"""Of the median plant's area. A smaller detection is a weed or a clod, and fills no site."""
_OTHER_CROP_SIZE = 0.5
"""From this size, a plant of a class that is not counted is another crop in the same rows."""
_XY, _CROWN = ["x", "y"], ["x", "y", "area_m2"]
_NO_CROP = ["class", REFINED]
_STILL_A_PLANT = ["score", "size", "rows", "boundary"]
"""A plant that one of these rules leaves out of the count stands there all the same."""
_OUTLINES_AT_ONCE = 4_000


def judge_sites(
    context: Context,
    plants: pd.DataFrame,
    empty: pd.DataFrame,
    imaged: shapely.Geometry,
    sown_ground: shapely.Geometry,
) -> None:
    """Settle the `state` of `Planting.empty`. It gains `x`, `y`, and where `FILLED`, `plant`."""
    survey, why = context.survey, plants["excluded_by"]
    empty[_XY] = context.ground.points_from_ground(empty[XY_M].to_numpy())
    counted = plants.loc[why.isna(), [*_CROWN, "row_id"]]
    size = plants["area_m2"] / counted["area_m2"].median()

    def settle(state: str, which: Mask) -> None:
        empty.loc[which & (empty["state"] == MISSING), "state"] = state

    def is_near(xy: Floats) -> Mask:
        return _nearest(context, empty, xy) >= 0

    empty.loc[~_lie_in(sown_ground, empty), "state"] = sites.OUTSIDE
    empty.loc[~_lie_in(imaged, empty) & (empty["end"] == 0), "state"] = sites.UNIMAGED
    # A plant that stands at the picture's edge may lie mostly beyond it.
    edge = context.ground.to_ground(imaged).boundary
    shapely.prepare(edge)
    radius_m = np.sqrt(counted["area_m2"].median() / np.pi)
    settle(sites.UNIMAGED, shapely.dwithin(edge, shapely.points(empty[XY_M].to_numpy()), radius_m))
    astray = counted[counted["row_id"].isna()]
    nearest = _nearest(context, empty, astray[_XY].to_numpy())
    settle(sites.FILLED, (nearest >= 0) & ~pd.Series(nearest).duplicated().to_numpy())
    empty["plant"] = np.append(astray.index, -1)[nearest]
    weeds = [name for name in plants["class"].unique() if "weed" in name.casefold()]
    is_other_crop = (why == "class") & ~plants["class"].isin(weeds) & (size >= _OTHER_CROP_SIZE)
    settle(sites.COVERED, _under_crowns(context, empty, plants, why.isna() | is_other_crop))

    others = plants.loc[(why == OTHER_PLANT) & (size >= _LEAST_SIZE), _CROWN]
    spares = _spares(survey, _LEAST_SIZE * counted["area_m2"].median())
    shows_plant, shows_road = _look(context, empty, counted, pd.concat([others, spares]))
    # Neither the picture nor the model overrules what a person checked, deleted or called a weed.
    rejected = np.r_[
        plants.loc[why.isin(_NO_CROP), _XY].dropna().to_numpy(), deleted_plants(survey)
    ]
    is_known = _lie_in(checked_ground(survey), empty) | is_near(rejected)
    ruled_out = plants.loc[why.isin(_STILL_A_PLANT) & (size >= _LEAST_SIZE), _XY].to_numpy()
    settle(sites.SEEN, (shows_plant & ~is_known) | is_near(ruled_out))
    sites.mark_unplanted(empty, shows_road)
    settle(sites.DELETED, is_near(deleted_sites(survey)))


def _lie_in(ground: shapely.Geometry, empty: pd.DataFrame) -> Mask:
    shapely.prepare(ground)
    return np.asarray(shapely.intersects_xy(ground, *empty[_XY].to_numpy().T))


def _nearest(context: Context, empty: pd.DataFrame, xy: Floats) -> Indices:
    """For each site, the index of the nearest of some places in the CRS. -1 if none is in reach."""
    tree = KDTree(context.ground.points_to_ground(xy))
    distance, nearest = tree.query(empty[XY_M].to_numpy())
    return np.where(distance <= empty["reach_m"], nearest, -1)


def _under_crowns(
    context: Context, empty: pd.DataFrame, plants: pd.DataFrame, which: pd.Series
) -> Mask:
    """Only the outlines that are long enough to reach a site are read."""
    outlined = plants.loc[which & (plants["area_m2"] > 0), [*_XY, "length_m", "fid"]]
    xy_m = context.ground.points_to_ground(outlined[_XY].to_numpy())
    near = KDTree(empty[XY_M]).query(xy_m)[0] < 0.7 * outlined["length_m"]
    fids, covered = outlined["fid"][near].to_numpy(), np.zeros(len(empty), bool)
    points = shapely.STRtree(shapely.points(empty[_XY].to_numpy()))
    for start in range(0, len(fids), _OUTLINES_AT_ONCE):
        some = gpkg.read_layer_by_id(
            context.survey.path, "plants", fids=fids[start : start + _OUTLINES_AT_ONCE], columns=[]
        )
        covered[points.query(some.geometry.to_numpy(), "intersects")[1]] = True
    return covered


def _spares(survey: Survey, least_m2: float) -> pd.DataFrame:
    """`x`, `y` and `area_m2` of what the model nearly found."""
    candidates, settings = read_candidates(survey), survey.manifest.settings
    area_m2 = candidates["area"].astype(float) * settings.resolution_m**2
    is_spare = ~candidates["is_found"] & (area_m2 >= least_m2)
    x, y = candidates["centre"][is_spare].astype(float).T
    if is_spare.any():  # An earlier release's survey has no candidates, and no transform.
        x, y = Affine(*settings.transform) @ (x, y)
    return pd.DataFrame({"x": x, "y": y, "area_m2": area_m2[is_spare]})


def _crowns_m(context: Context, plants: pd.DataFrame) -> Floats:
    """(N, 3): places and radii on the ground. A clicked plant's radius is 0."""
    radius_m = np.sqrt(plants["area_m2"].fillna(0).to_numpy() / np.pi)
    return np.c_[context.ground.points_to_ground(plants[_XY].to_numpy()), radius_m]


def _look(
    context: Context, empty: pd.DataFrame, counted: pd.DataFrame, weak: pd.DataFrame
) -> tuple[Mask, Mask]:
    """Which sites show a plant, and which a road. With the mosaic away, as they last did."""
    is_open = (empty["state"] == MISSING).to_numpy()
    open_sites, (plant, road) = empty[is_open], np.zeros((2, len(empty)), bool)
    if not len(open_sites):
        return plant, road
    weak_m = _crowns_m(context, weak)
    distance, site = KDTree(open_sites[XY_M]).query(weak_m[:, :2])
    # A large crown may lean away from its site. A small one that far off is a tuft or a weed.
    reach_m = open_sites["reach_m"].to_numpy()[site]
    at_site = distance <= np.minimum(reach_m, reach_m / 3 + weak_m[:, 2])
    if context.mosaic is None:
        plant[is_open], road[is_open] = _as_last_seen(context, open_sites, site[at_site])
    else:
        pictures = SitePictures(context, context.mosaic, _crowns_m(context, counted))
        plant[is_open] = pictures.show_plants(open_sites, weak_m[at_site], site[at_site])
        road[is_open] = pictures.show_roads(open_sites)
        context.updates.site_looks = empty[_XY].assign(plant=plant, road=road)[is_open]
    return plant, road


def _as_last_seen(context: Context, empty: pd.DataFrame, weak_site: Indices) -> tuple[Mask, Mask]:
    """A site that was never looked at goes by its weak detections alone."""
    looks = stored_looks(context.survey)
    nearest = _nearest(context, empty, looks[_XY].to_numpy())
    plant, road = (np.append(looks[name], False)[nearest] for name in ("plant", "road"))
    plant[weak_site[nearest[weak_site] < 0]] = True
    if unseen := int((nearest < 0).sum()):
        text = f"Without the mosaic, {unseen:,} empty sites were not checked for a plant or a road."
        notify("sites.unseen", text)
    return plant, road
