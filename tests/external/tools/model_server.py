"""A scripted model on loopback, for aider (chat completions) and Codex (responses).

Usage: model_server.py PORT SCRIPT REQUESTS REFUSED

SCRIPT is a JSON list of replies, of which the last is repeated. Each is {"text": ...},
{"shell": ...} or {"status": ..., "message": ...}. One with "until" is repeated until
that file exists. Each request is appended to REQUESTS.

It also serves as a proxy that refuses everything, so that a tool reaches no other host. Each
address that it refuses is appended to REFUSED.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


def completion(reply):
    message = {"role": "assistant", "content": reply["text"]}
    return {
        "id": "completion",
        "object": "chat.completion",
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }


def response_events(reply, number):
    if "shell" in reply:
        arguments = json.dumps({"cmd": reply["shell"], "login": False})
        item = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        item["call_id"] = f"call-{number}"
    else:
        content = [{"type": "output_text", "text": reply["text"]}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    events = [
        {"type": "response.created", "response": {"id": "response"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response", "usage": usage}},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Handler(BaseHTTPRequestHandler):
    # Codex first tries a WebSocket, and understands the refusal only in this version.
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        with refused.open("a") as log:
            print(self.path, file=log)
        self.answer(403, "{}")

    def do_GET(self):
        self.answer(426 if self.headers["Upgrade"] else 404, "{}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with requests.open("a") as log:
            print(json.dumps({"key": self.headers["Authorization"], "body": body}), file=log)
        if "until" in replies[0] and Path(replies[0]["until"]).exists():
            replies.pop(0)
        is_repeated = len(replies) == 1 or "until" in replies[0]
        reply = replies[0] if is_repeated else replies.pop(0)
        if "status" in reply:
            self.answer(reply["status"], json.dumps({"error": {"message": reply["message"]}}))
        elif self.path.endswith("/responses"):
            self.answer(200, response_events(reply, requests.stat().st_size), "text/event-stream")
        else:
            self.answer(200, json.dumps(completion(reply)))

    def answer(self, status, text, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    script, requests, refused = map(Path, sys.argv[2:])
    replies = json.loads(script.read_text())
    refused.touch()
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
