"""lavapipe's adapter with other facts, which stands in for the cards that the tests don't have."""

import copy
import dataclasses
from contextlib import contextmanager

import kernelbay as kb
from kernelbay.plugin import hookimpl
from kernelbay_vulkan import devices, diagnosis, plugin


def adapter(without=(), **facts):
    changed = copy.copy(diagnosis.usable_adapters()[0])
    changed.facts, changed.extensions = changed.facts | facts, changed.extensions - set(without)
    return changed


class Variant:
    API_VERSION = plugin.API_VERSION

    def __init__(self, name, adapter, **changes):
        self.adapter = adapter
        self.info = dataclasses.replace(devices.identify(adapter, 0), backend=name, **changes)

    @hookimpl
    def kernelbay_devices(self):
        return [self.info]

    @hookimpl
    def kernelbay_capabilities(self):
        return devices.capabilities_of(self.adapter)

    @hookimpl
    def kernelbay_open(self, device, capabilities):
        from kernelbay_vulkan.runtime import VulkanRuntime

        self.runtime = VulkanRuntime(device, capabilities, self.adapter)
        return self.runtime


@contextmanager
def variant(**facts):
    registered = Variant("variant", adapter(**facts))
    kb.register(registered, "variant")
    try:
        yield kb.device("variant"), registered
    finally:
        kb.unregister("variant")
