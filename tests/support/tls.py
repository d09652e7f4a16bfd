"""A self-signed certificate for 127.0.0.1, and a proxy that adds TLS with it."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import free_port, program, wait_until

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem;
    location / {{ proxy_pass {address}; proxy_set_header Host $http_host; }}
  }}
}}
"""


def make_certificate():
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, check=True, capture_output=True)
    return Path("certificate.pem").resolve(), Path("key.pem").resolve()


@contextmanager
def tls_proxy(address):
    """Gives its own address."""
    nginx, port = program("nginx", "/usr/sbin"), free_port()
    make_certificate()
    Path("nginx.conf").write_text(NGINX.format(port=port, address=address))
    with subprocess.Popen([nginx, "-e", "stderr", "-p", Path.cwd(), "-c", "nginx.conf"]) as process:
        try:
            wait_until(Path("nginx.pid").exists, what="nginx")
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
