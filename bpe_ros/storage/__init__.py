"""The files of runs and libraries. Stored data is inert: nothing is unpickled or executed."""
