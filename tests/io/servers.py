"""Real servers on the loopback interface, for the tests of streams."""

import base64
import itertools
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
import pytest

PASSWORD = "hunter2"
FPS = 30
BITS = 12

MEDIAMTX = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - user: viewer
    pass: {password}
    permissions: [action: publish, action: read]
paths:
  all_others:
"""


def numbered_image(number):
    """An image that carries its number as black and white bars, which survive compression."""
    bars = np.repeat([255 * (number >> bit & 1) for bit in range(BITS)], 16).astype(np.uint8)
    return np.tile(bars[:, None], (64, 1, 3))


def image_number(image):
    return sum(int(image[32, 16 * bit + 8, 0] > 127) << bit for bit in range(BITS))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def rtsp_server(folder):
    """Run mediamtx, and yield its URL with the login in it."""
    program = shutil.which("mediamtx")
    if not program:
        pytest.skip("mediamtx is not on PATH (conda-forge has it)")
    port, log = free_port(), folder / "mediamtx.log"
    (folder / "mediamtx.yml").write_text(MEDIAMTX.format(port=port, password=PASSWORD))
    with log.open("w") as output, subprocess.Popen([program, "mediamtx.yml"], cwd=folder, stdout=output) as server:
        try:
            wait_until(lambda: "[RTSP]" in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            yield f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}"
        finally:
            server.terminate()


class RtspCamera:
    """Publishes numbered images as H.264 while it is entered. Enter it again for the end of a break."""

    def __init__(self, url):
        self.url, self.sent = url, 0

    def __enter__(self):
        self._stop, before = threading.Event(), self.sent
        self._thread = threading.Thread(target=self._publish)
        self._thread.start()
        wait_until(lambda: self.sent > before + 1)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _publish(self):
        with av.open(self.url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("libx264", FPS, {"tune": "zerolatency", "preset": "ultrafast", "g": "5"})
            stream.codec_context.height, stream.codec_context.width, _ = numbered_image(0).shape
            while not self._stop.wait(1 / FPS):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered_image(self.sent + 1), "bgr24")))
                self.sent += 1


@contextmanager
def one_client_server(send):
    """Yield the URL of a TCP server that calls `send(socket)` for one client and refuses all others, as FFmpeg does."""

    def serve():
        with listener:
            client, _ = listener.accept()
        with client, suppress(ConnectionError, av.FFmpegError):
            send(client)

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    yield url
    thread.join(30)
    assert not thread.is_alive(), "the client never hung up"


class HttpCamera(ThreadingHTTPServer):
    """Serves numbered images as Motion JPEG behind a password, and `clip` at /clip.mp4."""

    def __init__(self, picture=numbered_image):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.picture = picture
        self.url = f"http://viewer:{PASSWORD}@127.0.0.1:{self.server_port}"
        self.sent, self.broken, self.clip = 0, False, b""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.broken = True
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"viewer:{PASSWORD}".encode()).decode():
            self._start(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
        elif self.server.broken:
            self._start(503, {"Content-Length": 0})
        elif self.path == "/clip.mp4":
            self._start(200, {"Content-Length": len(self.server.clip)})
            self.wfile.write(self.server.clip)
        else:
            self._start(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            with suppress(ConnectionError):
                self._send_images()

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_images(self):
        for number in itertools.takewhile(lambda _: not self.server.broken, itertools.count(1)):
            jpeg = cv2.imencode(".jpg", self.server.picture(number))[1].tobytes()
            self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            self.wfile.write(jpeg + b"\r\n")
            self.server.sent = number
            time.sleep(1 / FPS)

    def log_message(self, *_):
        pass
