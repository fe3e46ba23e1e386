def reward(episode):
    return -abs(episode.position - episode.goal).sum(axis=1)


def counted(episode):
    with open(__file__ + ".scored", "a") as file:
        print(len(episode.time), file=file)
    return reward(episode)
