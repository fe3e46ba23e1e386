"""The registry of command interfaces. Each interface is implemented in one module."""

from bpe_ros.commands.base import CommandInterface, StreamedInterface
from bpe_ros.core.errors import BpeError
from bpe_ros.core.registry import Registry

COMMAND_INTERFACES: Registry[type[CommandInterface]] = Registry(
    {
        "effort": "bpe_ros.commands.effort:EffortInterface",
        "position": "bpe_ros.commands.position:PositionInterface",
        "velocity": "bpe_ros.commands.velocity:VelocityInterface",
        "trajectory": "bpe_ros.commands.trajectory:TrajectoryInterface",
    }
)


def get_command_interface(name: str) -> CommandInterface:
    """Return the interface with the stored `name`, or raise `BpeError`."""
    if name not in COMMAND_INTERFACES:
        raise BpeError(f"interface must be one of {', '.join(COMMAND_INTERFACES)}, not {name}")
    return COMMAND_INTERFACES[name]()


def list_streamed_interfaces() -> list[StreamedInterface]:
    """Return the interfaces that a feedback policy can command."""
    interfaces = [interface_class() for interface_class in COMMAND_INTERFACES.values()]
    return [interface for interface in interfaces if isinstance(interface, StreamedInterface)]


def get_streamed_interface(name: str) -> StreamedInterface:
    """Return the interface that the setting `interface` names, or raise `BpeError`."""
    interfaces = {interface.name: interface for interface in list_streamed_interfaces()}
    if name not in interfaces:
        raise BpeError(f"interface must be one of {', '.join(interfaces)}, not {name}")
    return interfaces[name]


def require_streamed(interface: CommandInterface) -> StreamedInterface:
    """Return `interface`, or raise `BpeError` if a feedback policy cannot command it."""
    if not isinstance(interface, StreamedInterface):
        raise BpeError(f"a feedback policy cannot send {interface.name} commands")
    return interface
