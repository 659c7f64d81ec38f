"""Ways to use the console's pages without a browser."""

import html
import re


def token(response):
    """Return the token of a page's forms."""
    return re.search(r'name="token" value="(\w+)"', response.text)[1]


def sign_in(client, user, password):
    """Post the sign-in form, and return the answer."""
    form = {"token": token(client.get("/login")), "user": user, "password": password}
    return client.post("/login", data=form)


def shown(response):
    """Return the words of a page, without its tags."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def inputs_form(response):
    """Return what a study's form would send if its user changed nothing."""
    was = dict(re.findall(r'name="(was_\w+|patient|token)" value="([^"]*)"', response.text))
    return was | {name[4:]: value for name, value in was.items() if name.startswith("was_")}


def action(response, word):
    """Return the address of the first form on a page that has this word in it."""
    return html.unescape(re.search(rf'action="([^"]*/{word}[^"]*)"', response.text)[1])
