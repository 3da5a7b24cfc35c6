"""A real kube-apiserver and its etcd, on loopback. With no kubelet, nothing that it takes runs."""

import contextlib
import http.client
import json
import secrets
import ssl

from harness import Process, Reply, free_port, wait_until

from . import output_of, tool

_PLURALS = {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}


class ApiServer(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.port = free_port()
        self.token = secrets.token_hex()

    def start(self):
        command = [tool("kube-apiserver"), *self._flags(self._start_etcd())]
        self.process = self.enter_context(Process(command, self.folder / "api.log"))
        wait_until(self._is_ready, "kube-apiserver", timeout=180)

    def create(self, item, namespace=None):
        """Unknown and repeated fields are errors."""
        version, kind = item["apiVersion"], item["kind"]
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if kind != "Namespace":
            path += f"/namespaces/{namespace or item['metadata']['namespace']}"
        plural = _PLURALS.get(kind, f"{kind.lower()}s")
        return self._request("POST", f"{path}/{plural}?fieldValidation=Strict", json.dumps(item))

    def new_namespace(self, level):
        """Returns the name of one that enforces that Pod Security level."""
        name = f"{level}-{secrets.token_hex(4)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).expect(201)
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        self.create(account, name).expect(201)
        return name

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        command = [
            tool("etcd"),
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        self.enter_context(Process(command, self.folder / "etcd.log"))
        return clients

    def _flags(self, etcd):
        key, tokens = self.folder / "accounts.key", self.folder / "tokens.csv"
        output_of(tool("openssl"), "genrsa", "-out", key, 2048)
        tokens.write_text(f"{self.token},tests,tests,system:masters\n")
        return [
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # The others refuse a loopback address.
            f"--secure-port={self.port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--allow-privileged",
        ]

    def _is_ready(self):
        assert self.process.running, self.process.output[-5000:]
        with contextlib.suppress(OSError):
            return self._request("GET", "/readyz").status == 200

    def _request(self, method, path, body=None):
        trust = ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=trust)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
