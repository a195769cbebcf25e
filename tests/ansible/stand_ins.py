"""stand_ins.py KIND ADDRESS PORT: a Windows host behind WinRM, or a router behind SSH.

Each prints what it is asked.
"""

import base64
import http.server
import re
import socket
import sys
import threading

import paramiko

SHELL = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell"
RESULT = base64.b64encode(b'{"changed": false, "ping": "pong"}').decode()
ANSWERS = {
    "Create": '<w:Selector Name="ShellId">1</w:Selector>',
    "Command": "<r:CommandId>1</r:CommandId>",
    "Receive": f'<r:Stream Name="stdout" CommandId="1">{RESULT}</r:Stream>'
    f'<r:CommandState State="{SHELL}/CommandState/Done"><r:ExitCode>0</r:ExitCode></r:CommandState>',
}


class Windows(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        action = re.search(r"/(\w+)</a:Action>", request)[1]
        asked = re.search(r"<a:MessageID>(.*?)<", request)[1]
        print(action, "as", base64.b64decode(self.headers["Authorization"].split()[1]).decode(), flush=True)
        body = (
            '<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="a" xmlns:w="w" '
            f'xmlns:r="{SHELL}"><s:Header><a:RelatesTo>{asked}</a:RelatesTo></s:Header>'
            f"<s:Body>{ANSWERS.get(action, '')}</s:Body></s:Envelope>"
        ).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Router(paramiko.ServerInterface):
    def check_auth_password(self, user, password):
        print("login as", f"{user}:{password}", flush=True)
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, *_):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_pty_request(self, *_):
        return True

    check_channel_shell_request = check_channel_pty_request


def talk(connection, key):
    transport = paramiko.Transport(connection)
    transport.add_server_key(key)
    transport.start_server(server=Router())
    channel, prompt, line = transport.accept(), "router>", ""
    channel.send(prompt)
    while character := channel.recv(1).decode():
        if character != "\r":
            line += character
            continue
        print("command", line, flush=True)
        prompt = "router#" if line == "enable" else prompt
        answers = {
            "show clock": f"noon at {prompt[-1]} level",
            "show privilege": "Current privilege level is 15",
        }
        channel.send(f"{line}\r\n{answers.get(line, '')}\r\n{prompt}")
        line = ""


kind, address = sys.argv[1], (sys.argv[2], int(sys.argv[3]))
if kind == "windows":
    server = http.server.ThreadingHTTPServer(address, Windows)
    print("listening", flush=True)
    server.serve_forever()
listener, host_key = socket.create_server(address), paramiko.RSAKey.generate(2048)
print("listening", flush=True)
while True:
    threading.Thread(target=talk, args=(listener.accept()[0], host_key), daemon=True).start()
