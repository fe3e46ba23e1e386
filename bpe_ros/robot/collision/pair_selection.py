"""Selects the pairs of links and objects that are checked for collision."""

import itertools
from dataclasses import dataclass
from enum import Enum

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.geometry import WORLD_FRAME_INDEX, CollisionGeometry, NamePair
from bpe_ros.robot.collision.separation import HomeSeparation, measure_home_separation
from bpe_ros.robot.scene import FLOOR_NAME, WHOLE_ROBOT_NAME, Scene


class Exemption(Enum):
    """Why a pair that starts in contact is not checked. The value is for display."""

    SUPPORT_CONTACT = "it supports the robot, and the contact is simulated"
    ADJACENT_BODIES = "they are on either side of one joint"


@dataclass(frozen=True)
class BodyContact:
    """A body of the kinematic tree, and an obstacle."""

    body_index: int
    obstacle_name: str


@dataclass(frozen=True, eq=False)
class PairSelection:
    """The pairs that are checked, and their separations at home.

    Attributes:
        obstacle_pairs: the pairs of a link or tool of the robot and an obstacle, in that order.
        self_pairs: the pairs of two links or tools of the robot.
        exemptions: the pairs that start in contact and are not checked.
        disabled_contacts: the contacts that the physics backend must not resolve.
        home_separations: the separation at home of every checked pair, and of some unchecked pairs.
    """

    obstacle_pairs: tuple[NamePair, ...]
    self_pairs: tuple[NamePair, ...]
    exemptions: dict[NamePair, Exemption]
    disabled_contacts: frozenset[BodyContact]
    home_separations: dict[NamePair, HomeSeparation]

    @property
    def all_pairs(self) -> tuple[NamePair, ...]:
        return self.obstacle_pairs + self.self_pairs

    @property
    def initial_contacts(self) -> dict[NamePair, float]:
        """The signed distance at home, in m, of each checked pair that starts in contact."""
        return {
            pair: self.home_separations[pair].distance
            for pair in self.all_pairs
            if self.home_separations[pair].is_in_contact
        }


def select_pairs(scene: Scene, geometry: CollisionGeometry) -> PairSelection:
    """Return the pairs to check. Raises `BpeError` if a required shape is missing or unreadable."""
    part_names = [name for name in scene.expand_name(WHOLE_ROBOT_NAME) if scene.get_shapes(name)]
    if scene.objects and not part_names:
        raise BpeError(
            "the robot's URDF has no <collision> shapes, so it would pass through objects"
        )
    obstacle_selection = _select_obstacle_pairs(scene, geometry, part_names)
    self_selection = _select_self_pairs(scene, geometry, part_names)
    return PairSelection(
        obstacle_pairs=obstacle_selection.obstacle_pairs,
        self_pairs=self_selection.self_pairs,
        exemptions=obstacle_selection.exemptions | self_selection.exemptions,
        disabled_contacts=obstacle_selection.disabled_contacts,
        home_separations=obstacle_selection.home_separations | self_selection.home_separations,
    )


def _select_obstacle_pairs(
    scene: Scene, geometry: CollisionGeometry, part_names: list[str]
) -> PairSelection:
    moving_names = [
        name for name in part_names if geometry.frame_indices[name] != WORLD_FRAME_INDEX
    ]
    pairs = list(itertools.product(moving_names, scene.obstacle_names))
    separations = _measure_pairs(scene, geometry, pairs)
    allowed_pairs = {pair for pair in pairs if frozenset(pair) in scene.allowed_pairs}
    exemptions = {}
    disabled_contacts: frozenset[BodyContact] = frozenset()
    if scene.is_floating:
        exemptions = _find_support_contacts(separations, allowed_pairs)
    else:
        disabled_contacts = _find_disabled_contacts(scene, separations, allowed_pairs)

    def is_checked(pair: NamePair) -> bool:
        if pair in allowed_pairs:  # checked only if the physics does not resolve the contact
            return _find_body_contact(scene, pair) in disabled_contacts
        return pair not in exemptions

    return PairSelection(
        obstacle_pairs=tuple(filter(is_checked, pairs)),
        self_pairs=(),
        exemptions=exemptions,
        disabled_contacts=disabled_contacts,
        home_separations=separations,
    )


def _find_support_contacts(
    separations: dict[NamePair, HomeSeparation], allowed_pairs: set[NamePair]
) -> dict[NamePair, Exemption]:
    """Return the initial contacts of the links on which a floating robot stands."""
    contacts = [pair for pair, separation in separations.items() if separation.is_in_contact]
    foot_names = {part_name for part_name, obstacle_name in contacts if obstacle_name == FLOOR_NAME}
    return {
        (part_name, obstacle_name): Exemption.SUPPORT_CONTACT
        for part_name, obstacle_name in contacts
        if part_name in foot_names and (part_name, obstacle_name) not in allowed_pairs
    }


def _find_disabled_contacts(
    scene: Scene, separations: dict[NamePair, HomeSeparation], allowed_pairs: set[NamePair]
) -> frozenset[BodyContact]:
    """Return the initial contacts that `may_touch` does not request, or that are overlaps.

    A body that starts inside an obstacle would jam, so the physics ignores that contact.
    """
    requested_contacts = {_find_body_contact(scene, pair) for pair in allowed_pairs}
    disabled_contacts = set()
    for pair, separation in separations.items():
        contact = _find_body_contact(scene, pair)
        is_overlap = separation.distance < -scene.collision_config.collision_distance_m
        if separation.is_in_contact and (is_overlap or contact not in requested_contacts):
            disabled_contacts.add(contact)
    return frozenset(disabled_contacts)


def _find_body_contact(scene: Scene, pair: NamePair) -> BodyContact:
    part_name, obstacle_name = pair
    body_index = scene.find_attachment(part_name).body_index
    return BodyContact(body_index=body_index, obstacle_name=obstacle_name)


def _select_self_pairs(
    scene: Scene, geometry: CollisionGeometry, part_names: list[str]
) -> PairSelection:
    """Return the self-collision pairs.

    Adjacent bodies are omitted, except for the fixtures on a fixed base, such as a cell's walls.
    """
    pairs = []
    fixture_pairs = []
    for pair in itertools.combinations(part_names, 2):
        proximal_name, distal_name = sorted(pair, key=geometry.frame_indices.__getitem__)
        proximal_frame = geometry.frame_indices[proximal_name]
        distal_frame = geometry.frame_indices[distal_name]
        if proximal_frame == distal_frame or frozenset(pair) in scene.allowed_pairs:
            continue
        if geometry.frames[distal_frame].parent_index != proximal_frame:
            pairs.append(pair)
        elif proximal_frame == WORLD_FRAME_INDEX:
            connecting_joint = scene.model.tree.joints[distal_frame - 1]
            if proximal_name != connecting_joint.parent:
                fixture_pairs.append(pair)

    separations = _measure_pairs(scene, geometry, pairs + fixture_pairs)
    exemptions = {}
    for pair in fixture_pairs:
        if separations[pair].is_in_contact:
            exemptions[pair] = Exemption.ADJACENT_BODIES
        else:
            pairs.append(pair)
    config = scene.collision_config
    for pair in pairs:
        # Real links cannot overlap, so their shapes are too large by at least this depth.
        depth = -separations[pair].distance
        if depth > config.collision_distance_m:
            tolerance = min(depth, config.max_self_overlap_tolerance_m)
            separations[pair] = measure_home_separation(geometry, pair, tolerance, config)
    return PairSelection(
        obstacle_pairs=(),
        self_pairs=tuple(pairs),
        exemptions=exemptions,
        disabled_contacts=frozenset(),
        home_separations=separations,
    )


def _measure_pairs(
    scene: Scene, geometry: CollisionGeometry, pairs: list[NamePair]
) -> dict[NamePair, HomeSeparation]:
    config = scene.collision_config
    tolerance = config.approach_tolerance_m
    return {pair: measure_home_separation(geometry, pair, tolerance, config) for pair in pairs}
