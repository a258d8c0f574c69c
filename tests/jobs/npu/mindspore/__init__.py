"""MindSpore, as far as its pool and marks go. It may choose its allocator while it loads."""

import stand_in

__version__ = "2.6.0"
stand_in.behave_as(b"mindspore")
has_debug_allocator = bool(stand_in.reports_pool())
