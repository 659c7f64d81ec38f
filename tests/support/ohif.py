"""The real OHIF viewer in headless Chromium, reading from and writing to an Orthanc."""

import json
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from dicom_node.demo.pacs import HOST
from tests.support.harness import wait_until

# OHIF's own configuration names a public server, so this one is served in its place.
CONFIG = {
    "routerBasename": None,
    "extensions": [],
    "modes": [],
    "customizationService": {},
    "maxNumberOfWebWorkers": 1,
    "showErrorDetails": "always",
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "name": "orthanc",
                "qidoRoot": "/dicom-web",
                "wadoRoot": "/dicom-web",
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "bulkDataURI": {"enabled": True},
            },
        }
    ],
}
SCRIPTS = {
    "/app-config.js": f"window.config = {json.dumps(CONFIG)};"
    """localStorage.shownTours = '["basicViewerTour"]';""",
    "/init-service-worker.js": "",
}
WEBGL_FLAGS = ("use-angle=swiftshader", "enable-unsafe-swiftshader")


class _Handler(SimpleHTTPRequestHandler):
    """Serves OHIF's files, and passes /dicom-web on to Orthanc, so that both have one origin."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        if path.startswith("/dicom-web/"):
            self.do_POST()
        elif path in SCRIPTS:
            self._answer(200, "text/javascript", SCRIPTS[path].encode())
        else:
            if not Path(self.translate_path(path)).is_file():
                self.path = "/index.html"
            with suppress(ConnectionError):
                super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {k: v for k in ("Accept", "Content-Type", "Host") if (v := self.headers[k])}
        answer = self.server.orthanc.request(self.command, self.path, headers=headers, content=body)
        self._answer(answer.status_code, answer.headers.get("Content-Type", ""), answer.content)

    def _answer(self, status, content_type, body):
        with suppress(ConnectionError):  # The browser drops requests when it leaves a page.
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(dist, orthanc_url):
    """Serve OHIF's built files on loopback, and yield their URL."""
    with (
        ThreadingHTTPServer((HOST, 0), partial(_Handler, directory=dist)) as server,
        httpx.Client(base_url=orthanc_url, trust_env=False, timeout=60) as server.orthanc,
    ):
        server.socket.listen(256)  # OHIF asks for many slices at once.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


class Viewer:
    """What a reader does in OHIF, and what they then see. Screenshots go into `folder`."""

    def __init__(self, browser, url, folder):
        self.browser, self.url, self.folder = browser, url, folder

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def wait_for(self, script, *arguments):
        """Return a script's result as soon as it is true. It may fail while OHIF is starting."""
        script = f"try {{ {script} }} catch {{}}"

        def why():
            self.screenshot("failure")
            return script, arguments, self.browser.get_log("browser")[-10:]

        return wait_until(lambda: self.run(script, *arguments), why, step_s=0.2)

    def element(self, selector, text=""):
        return self.wait_for(
            """return [...document.querySelectorAll(arguments[0])]
                   .find(one => one.textContent.includes(arguments[1]))""",
            selector,
            text,
        )

    def screenshot(self, name):
        self.browser.save_screenshot(self.folder / f"{name}.png")

    def open_study(self, study_uid, mode="viewer"):
        self.browser.get(f"{self.url}/{mode}?StudyInstanceUIDs={study_uid}")
        self.shown_image()

    def open_series(self, description):
        thumbnail = self.element("[data-cy^=study-browser-thumbnail]", description)
        self.run(
            "arguments[0].dispatchEvent(new MouseEvent('dblclick', {bubbles: true}))", thumbnail
        )

    def shown_image(self, uid=""):
        """Wait until an image whose address holds `uid` is drawn, and return that address."""
        return self.wait_for(
            f"""const viewport = {VIEWPORT}, image = viewport?.getCurrentImageId?.();
                return viewport?.viewportStatus == 'rendered'
                    && image?.includes(arguments[0]) && image""",
            uid,
        )

    def label(self, text):
        """Wait until a label on the image holds `text`, and return its lines."""
        label = self.element(".svg-layer text", text)
        return self.run("return [...arguments[0].children].map(line => line.textContent)", label)

    def load_segments(self):
        """Accept the offer to load the open SEG, and return each segment's count of voxels."""
        self.element("[data-cy=yes-hydrate-btn]").click()
        return self.count_voxels()

    def count_voxels(self):
        return self.wait_for(
            f"""const seg = {SEGMENTATION}, counts = {{}};
                for (const id of seg?.representationData.Labelmap.imageIds ?? [])
                    for (const n of cornerstone.cache.getImage(id).getPixelData()) if (n) {{
                        const label = seg.segments[n].label;
                        counts[label] = (counts[label] ?? 0) + 1;
                    }}
                return counts"""
        )


VIEWPORT = """window.services?.cornerstoneViewportService.getCornerstoneViewport(
    services.viewportGridService.getActiveViewportId())"""
SEGMENTATION = "services.segmentationService.getSegmentations().at(-1)"
