"""All code that numba compiles, behind classes that take and return plain NumPy arrays.

The public modules `model`, `geometry`, `limiter`, `policy` and `network` do not import numba.
The public modules `robot_batch`, `external_drives`, `policy_runner`, `inverse_dynamics`,
`distance`, `program` and `pendulum_loop` import it. The other modules are private to the package.

The numeric constants of compiled code are module constants, because numba compiles them in.
"""
