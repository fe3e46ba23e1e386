"""Builds the URDF text of small robots and of random trees."""

import numpy as np

DEFAULT_LIMIT = 'lower="-30" upper="30" effort="20" velocity="3"'


def format_numbers(numbers):
    return " ".join(f"{number:.12g}" for number in np.ravel(numbers))


def create_link(name, mass=1.0, inertia=(0.02, 0.02, 0.02), center=(0, 0, 0), rpy=(0, 0, 0)):
    """Return a `<link>` with the principal moments `inertia`."""
    ixx, iyy, izz = inertia
    return (
        f'<link name="{name}"><inertial>'
        f'<origin xyz="{format_numbers(center)}" rpy="{format_numbers(rpy)}"/>'
        f'<mass value="{mass}"/>'
        f'<inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="0" ixz="0" iyz="0"/>'
        "</inertial></link>"
    )


def create_joint(
    child,
    parent="base",
    kind="revolute",
    axis=(0, 1, 0),
    xyz=(0, 0, 0),
    rpy=(0, 0, 0),
    elements="",
    limit=DEFAULT_LIMIT,
):
    """Return the `<joint>` named `to_CHILD`, with additional child `elements`."""
    return (
        f'<joint name="to_{child}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{format_numbers(xyz)}" rpy="{format_numbers(rpy)}"/>'
        f'<axis xyz="{format_numbers(axis)}"/><limit {limit}/>{elements}</joint>'
    )


def create_urdf(*elements):
    """Return a URDF with the root link `base`."""
    return f'<robot name="r"><link name="base"/>{"".join(elements)}</robot>'


def create_random_tree(rng, link_count):
    """Return the URDF of a branched tree with joints of every kind."""
    elements = []
    link_names = ["base"]
    for index in range(link_count):
        name = f"l{index}"
        kinds = ["revolute", "continuous", "prismatic", "fixed"] if index else ["revolute"]
        kind = rng.choice(kinds)
        second_moments = rng.uniform(0.005, 0.03, 3)
        link = create_link(
            name,
            mass=rng.uniform(0.3, 3),
            inertia=second_moments.sum() - second_moments,
            center=rng.normal(0, 0.1, 3),
            rpy=rng.normal(size=3),
        )
        joint = create_joint(
            name,
            kind=kind,
            elements=f'<dynamics damping="{rng.choice([0, 0.3])}"/>',
            axis=rng.normal(size=3),
            xyz=rng.normal(0, 0.2, 3),
            rpy=rng.normal(size=3),
            parent=rng.choice(link_names[-3:]),
        )
        elements += [link, joint]
        link_names.append(name)
    return create_urdf(*elements)
