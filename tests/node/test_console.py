import json
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydicom.uid import generate_uid

from tests.support.browser import chromium
from tests.support.harness import Node, run, wait_until
from tests.support.studies import of_kind, of_study, pet_study

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    folder = tmp_path_factory.mktemp("console")
    with Node(folder, pacs.port, delivery={"default": "on-release"}) as running:
        assert "dicom-node init" in running.http.get("/login").text
        running.password = re.search(r"Password: +(\S+)", running.command("init").stdout)[1]
        yield running


def token(response):
    return re.search(r'name="token" value="(\w+)"', response.text)[1]


def sign_in(client, user, password):
    form = {"token": token(client.get("/login")), "user": user, "password": password}
    return client.post("/login", data=form)


@pytest.fixture
def client(node):
    with httpx.Client(base_url=node.url, trust_env=False, timeout=60) as browser:
        yield browser


def test_init_writes_a_valid_file_once(tmp_path):
    first = run("init", cwd=tmp_path)
    assert "Password:" in first.stdout
    config = tmp_path / "config.toml"
    config.write_text(edited := config.read_text() + "\n# ours\n")
    assert "Password:" not in run("init", cwd=tmp_path).stdout
    assert config.read_text() == edited
    assert (tmp_path / "data").stat().st_mode & 0o077 == 0


def test_every_page_but_health_and_metrics_needs_the_password(node, client):
    node.send(study := pet_study(1))
    number = node.wait_for_state(study, "reported")["id"]
    picture = node.sql("SELECT id FROM objects WHERE png_size ORDER BY id DESC")[0]["id"]
    pages = ["/", "/outbox", "/models", "/audit", f"/studies/{number}"]
    pages += [f"/studies/{number}/pictures/{picture}.png"]
    assert {client.get(page).headers["Location"] for page in pages} == {"/login"}
    assert sign_in(client, "admin", "wrong").status_code == 401
    assert sign_in(client, "nobody", node.password).status_code == 401

    assert client.get("/healthz").json() == {"healthy": True, "problems": []}
    metrics = client.get("/metrics").text
    families = {family.name: family for family in text_string_to_metric_families(metrics)}
    assert families["dicom_node_stores"].samples[0].value >= len(study)

    assert sign_in(client, "admin", node.password).status_code == 303
    assert {client.get(page).status_code for page in pages} == {200}
    assert client.get("/studies/99999").status_code == 404
    assert study[0].PatientID in client.get("/", params={"q": study[0].PatientID.lower()}).text
    assert study[0].PatientID not in client.get("/", params={"q": "%"}).text
    for secret in (study[0].PatientID, str(study[0].PatientName)):
        assert secret not in metrics + node.log

    stolen = dict(client.cookies)
    client.post("/logout", data={"token": token(client.get("/"))})
    client.cookies.update(stolen)
    assert client.get("/").status_code == 302


def test_a_form_from_another_site_changes_nothing(node, client, pacs):
    node.send(study := pet_study(2))
    page = f"/studies/{node.wait_for_state(study, 'reported')['id']}"
    sign_in(client, "admin", node.password)
    release = re.search(r'action="([^"]*/release[^"]*)"', client.get(page).text)[1]
    good = {"token": token(client.get("/"))}
    assert client.get(release).status_code == 405
    assert client.post(release).status_code == 403
    assert client.post(release, data={"token": "é"}).status_code == 403
    assert (
        client.post(release, data=good, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    )
    node.settle()
    assert not of_study(pacs.received, study)
    assert client.post(release, data=good).status_code == 303
    node.settle()
    assert of_kind(of_study(pacs.received, study), "sr")


def test_guessing_is_slowed_for_that_user_only(node, client):
    node.command("init", "--user", "physicist")
    codes = [sign_in(client, "physicist", "guess").status_code for _ in range(11)]
    assert codes == [401] * 10 + [429]
    assert sign_in(client, "admin", node.password).status_code == 303


@pytest.fixture
def browser(program, tmp_path):
    with chromium(program, tmp_path, "disable-gpu", "window-size=1500,1300") as driver:
        driver.implicitly_wait(60)
        yield driver


def test_a_user_reroutes_completes_and_releases_a_study_in_chromium(node, pacs, browser, tmp_path):
    from selenium.webdriver.support.select import Select

    def find(selector):
        return browser.find_element("css selector", selector)

    def submit(selector):
        page = find("html")
        find(selector).click()
        wait_until(lambda: find("html") != page)
        node.settle()
        browser.refresh()

    study, series_uid = pet_study(3), generate_uid()
    for dataset in study:
        dataset.PatientName, dataset.StudyDescription = f"Script^{HOSTILE}", HOSTILE
        dataset.SeriesInstanceUID, dataset.SeriesDescription = series_uid, HOSTILE
    node.send(study)
    number = node.wait_for_state(study, "reported")["id"]

    browser.get(node.url)
    find("[name=user]").send_keys("admin")
    find("[name=password]").send_keys(node.password)
    submit("main button")
    browser.save_screenshot(tmp_path / "studies.png")
    assert HOSTILE in find("table").text
    assert browser.execute_script("return document.images.length") == 0
    submit(f"a[href='/studies/{number}']")
    assert HOSTILE in find("h1").text
    assert find("img").get_property("naturalWidth") > 1000

    Select(find("[name=route]")).select_by_value("lymphoma")
    submit("#run")
    Select(find("[name=stage]")).select_by_visible_text("III")
    Select(find("[name=ldh_raised]")).select_by_visible_text("no")
    submit("#save")
    assert json.loads(node.study(study)["clinical"]) == {"stage": 3, "ldh_raised": False}
    assert Select(find("[name=ldh_raised]")).first_selected_option.text == "no"
    browser.save_screenshot(tmp_path / "study.png")
    assert not of_study(pacs.received, study)

    node.sql("UPDATE studies SET clinical = '{}', due_at = 1 WHERE id = ?", number)
    node.settle()
    submit("form[action*=release] button")  # Of a page that shows an older revision
    assert not of_study(pacs.received, study)
    submit("form[action*=release] button")
    (report,) = of_kind(of_study(pacs.received, study), "sr")
    assert "lymphoma SR r4" in report.SeriesDescription
    submit("a[href='/audit']")
    for action in ("viewed", "requested lymphoma", "set clinical variables stage = 3", "released"):
        assert f"admin (console) {action}" in find("table").text
    assert "PACS at 127.0.0.1 sent to DICOMNODE" in find("table").text
