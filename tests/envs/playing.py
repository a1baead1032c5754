from tfops.envs import actors, collector


def meet(environment, **settings):
    """A collector whose episodes are played in this process."""
    return collector.Collector(collector.open_pool(environment), 0, **settings)


def play(players, tasks, policy=None):
    """An episode for each task, all side by side. The seed is the task's position."""
    starts = [actors.Start(seed, task) for seed, task in enumerate(tasks)]
    return players.play([(actors.of(policy), starts)])
