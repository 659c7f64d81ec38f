"""Headless Chromium that can reach nothing but loopback."""

import os

OTHER_HOST = "node.test"
"""A name for loopback, which the browser takes for another machine's."""


def chromium(program, folder, *more_flags):
    """Return a Selenium driver, which `with` ends. `program` finds an outside program's path."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["headless", "disable-quic", "no-first-run", "disable-sync", *more_flags]
    flags += ["disable-background-networking", "disable-component-update"]
    hosts = f"MAP {OTHER_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags += [f"host-resolver-rules={hosts}", "no-proxy-server"]
    flags += [f"user-data-dir={folder / 'profile'}"] + ["no-sandbox"] * (os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
