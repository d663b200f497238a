"""Steady load on a service, from clients that never retry."""

import http.client
import threading
from collections import Counter


class Load:
    """New and kept-alive connections, direct and through the Ingress, with slow requests among them."""

    def __init__(self, service_address, ingress_host):
        self.answers, self.failures = Counter(), []
        self._stopped = threading.Event()
        routes = [(service_address, {}), ("10.200.0.1:80", {"Host": ingress_host})]
        styles = [("/", False), ("/", True), ("/?seconds=4", True)]
        self._threads = [
            threading.Thread(target=self._client, args=(*route, *style)) for route in routes for style in styles
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def _client(self, address, headers, path, keep_alive):
        connection = http.client.HTTPConnection(address, timeout=60)
        for _ in range(20_000):
            try:
                connection.request("GET", path, headers=headers)
                response = connection.getresponse()
                body = response.read().decode()
                if response.status != 200:
                    raise OSError(f"{response.status} {body}")
                self.answers[body] += 1
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(f"{address}{path}: {error!r}")
                connection.close()
            if not keep_alive:
                connection.close()
            if self._stopped.wait(0.1):
                break
        connection.close()
