"""`DistanceQuery` against the closed form for a ball that slides past a box."""

import itertools

import numpy as np
from numpy.testing import assert_allclose

from bpe_ros.kernels.distance import DistanceQuery
from bpe_ros.kernels.geometry import ConvexGeometry, Frame, FrameMotion, SolidPairs

BOX_HALF_SIDE_M = 0.1
BALL_RADIUS_M = 0.05
THRESHOLD_M = 0.01
MIN_HEIGHT_M = BOX_HALF_SIDE_M + BALL_RADIUS_M + THRESHOLD_M  # of the ball's center
BOX_CORNERS = BOX_HALF_SIDE_M * np.array(list(itertools.product((-1, 1), repeat=3)))
BOX = ConvexGeometry(frame_index=0, points=BOX_CORNERS)
BALL = ConvexGeometry(frame_index=1, points=np.zeros((1, 3)), ball_radius=BALL_RADIUS_M)
QUERY = DistanceQuery([Frame(), Frame(motion=FrameMotion.PRISMATIC)], [BOX, BALL])
PAIRS = SolidPairs(
    solid_indices=np.array([[1, 0]]),
    lipschitz_constants=np.ones((1, 1)),
    distance_bounds=np.full(1, -np.inf),
    bound_coordinates=np.zeros((1, 1)),
    shifts=np.zeros((1, 1, 3)),
    thresholds=np.full(1, THRESHOLD_M),
    resolutions=np.full(1, 0.001),
)


def test_excess_is_distance_minus_threshold_up_to_ceiling():
    heights = np.linspace(0.2, 1, 9)
    excess = QUERY.compute_excess(PAIRS, heights.reshape(1, -1, 1), ceiling=0.5)
    assert_allclose(excess[0], np.minimum(heights - MIN_HEIGHT_M, 0.5), atol=1e-7)


def test_violation_between_samples_is_detected():
    path_through_box = [[1.0], [-1.0]]
    path_above_box = [[1.0], [MIN_HEIGHT_M + 0.01]]
    paths = np.array([path_through_box, path_above_box])
    assert QUERY.find_violations(PAIRS, paths).tolist() == [0, -1]


def test_query_without_pairs_reports_ceiling_and_no_violation():
    no_pairs = PAIRS.select_pairs(slice(0))
    paths = np.zeros((2, 3, 1))
    assert (QUERY.compute_excess(no_pairs, paths, ceiling=0.5) == 0.5).all()
    assert QUERY.find_violations(no_pairs, paths).tolist() == [-1, -1]
