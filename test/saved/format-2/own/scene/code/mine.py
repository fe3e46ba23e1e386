def reward(episode):
    return -abs(episode.position - episode.goal).sum(axis=1)


def touch(episode):
    return {"miss": -((episode.point("hand")[-1, :2] - episode.params["target"]) ** 2).sum()}
