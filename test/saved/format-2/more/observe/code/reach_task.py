import numpy as np

import bpe_ros


class ReachTask(bpe_ros.Task):
    def observe(self, position, velocity):
        return np.concatenate([self.goal - position, velocity[..., :1]], axis=-1)

    def reward(self, episode):
        return -abs(episode.position - self.goal).sum(axis=1)
