"""Generated scenes, and the conformance kit that every plugin should pass."""

from trackweave.testing.conformance import Verdict, assert_conforms, check_plugin
from trackweave.testing.gain import Gain, measure_gain
from trackweave.testing.plaza import make_plaza
from trackweave.testing.scenes import make_scene

__all__ = ["Gain", "Verdict", "assert_conforms", "check_plugin", "make_plaza", "make_scene", "measure_gain"]
