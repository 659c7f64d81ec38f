"""Headless Chromium that can reach nothing but loopback."""

import os


def chromium(program, folder, *more_flags):
    """Return a Selenium driver, which `with` ends. `program` finds an outside program's path."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = ["headless", "disable-quic", "no-first-run", "disable-sync", *more_flags]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "no-proxy-server"]
    flags += [f"user-data-dir={folder / 'profile'}"] + ["no-sandbox"] * (os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
