import os
import signal
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["RINGLET_VERIFY"] = "1"
sys.modules["openvino_telemetry"] = None


def pytest_configure(config):
    """Tests have a cache of their own, which lasts between runs because the C compiler's first use is slow."""
    os.environ["RINGLET_CACHE"] = str(config.rootpath / ".pytest_cache" / "ringlet")
    # A background job starts with interrupts ignored, which the commands that tests interrupt would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter):
    """Lists the code blocks that the manual exempts from its test."""
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name == "not run":
                terminalreporter.write_line(f"not run: {value}")
