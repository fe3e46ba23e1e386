"""Findings about the collision model: unchecked links, and pairs that start in contact."""

from collections.abc import Iterator
from pathlib import Path

from bpe_ros.robot.scene import Scene
from bpe_ros.ros.check.findings import Finding, Severity, Subject


def check_collision_model(scene: Scene) -> Iterator[Finding]:
    """Yield the findings about the shapes and the collision pairs of `scene`."""
    yield from _check_mesh_files(scene)
    if not scene.can_collide:
        message = "self-collision is not checked: fewer than two links have <collision> shapes"
        yield Finding(Severity.NOTE, Subject.COLLISION_PAIRS, message)
        return
    selection = scene.collision_checker.selection
    pair_count = len(selection.obstacle_pairs) + len(selection.self_pairs)
    message = f"pairs of links and obstacles that are checked for collision: {pair_count}"
    yield Finding(Severity.OK, Subject.COLLISION_PAIRS, message)
    yield from _check_link_shapes(scene)
    yield from _list_permitted_contacts(scene)


def _check_mesh_files(scene: Scene) -> Iterator[Finding]:
    filenames = {
        shape.filename
        for link in scene.model.links.values()
        for shape in (*link.visuals, *link.collisions)
    }
    missing_files = sorted(name for name in filenames if name and not Path(name).is_file())
    if missing_files:
        message = (
            f"{len(missing_files)} visual or collision meshes are missing, "
            f"such as {missing_files[0]}"
        )
        yield Finding(Severity.NOTE, Subject.MISSING_MESHES, message)


def _check_link_shapes(scene: Scene) -> Iterator[Finding]:
    visual_only_links = []
    shapeless_links = []
    for name, link in scene.model.links.items():
        has_shapes = bool(scene.get_shapes(name))
        if has_shapes and not link.collisions:
            visual_only_links.append(name)
        elif not has_shapes and link.mass:
            shapeless_links.append(name)
    if visual_only_links:
        message = f"with no <collision>, the <visual> is used for {', '.join(visual_only_links)}"
        yield Finding(Severity.NOTE, Subject.VISUAL_SHAPES, message)
    if shapeless_links:
        message = f"with no shape, these links are not checked: {', '.join(shapeless_links)}"
        yield Finding(Severity.NOTE, Subject.SHAPELESS_LINKS, message)


def _list_permitted_contacts(scene: Scene) -> Iterator[Finding]:
    selection = scene.collision_checker.selection
    for (name, other_name), distance_m in selection.initial_contacts.items():
        distance_text = f"{1000 * abs(distance_m):.1f} mm"
        if distance_m >= 0:
            message = f"{name} starts {distance_text} from {other_name}, and may come no closer"
        else:
            message = f"{name} starts {distance_text} inside {other_name}, and may go no deeper"
        yield Finding(Severity.NOTE, Subject.INITIAL_CONTACT, message)
    for (name, other_name), exemption in selection.exemptions.items():
        message = f"{name} starts in contact with {other_name}, and is exempt: {exemption.value}"
        yield Finding(Severity.NOTE, Subject.EXEMPT_CONTACT, message)
    for name, other_names in scene.allowed_collisions.items():
        message = f"may_touch allows contact of {name} with {', '.join(other_names)}"
        yield Finding(Severity.NOTE, Subject.ALLOWED_CONTACT, message)
