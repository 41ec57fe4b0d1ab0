"""Runs TensorBoard on its task's address, where it answers only under /TOKEN/.

Rendered manifests carry this file's text, so it imports nothing of Treadle's. It does without
--path_prefix, which TensorBoard gives away in its 404s, its log and a file in /tmp.
"""

from __future__ import annotations

import hmac
import os
import secrets
import sys
from typing import Any

_REFUSAL = b"this address lacks TensorBoard's token: use the whole link that you were given\n"


def _behind(token: str, application: Any) -> Any:
    def is_token(text: str) -> bool:
        return hmac.compare_digest(text.encode("latin-1"), os.fsencode(token))

    def answer(request: dict[str, Any], start_response: Any) -> Any:
        first, slash, rest = request.get("PATH_INFO", "")[1:].partition("/")
        if is_token(first):
            request.update(SCRIPT_NAME=f"/{first}", PATH_INFO=slash + rest)
        # The page asks for its fonts by absolute paths, so only their Referer has the token.
        elif not any(map(is_token, request.get("HTTP_REFERER", "").split("/")[3:4])):
            length = str(len(_REFUSAL))
            start_response(
                "403 Forbidden", [("Content-Type", "text/plain"), ("Content-Length", length)]
            )
            return [_REFUSAL]

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Any:
            return start_response(status, [*headers, ("Referrer-Policy", "same-origin")], *error)

        return application(request, start)

    return answer


def guard(program: Any) -> None:
    """Takes the module `tensorboard.program`, by which every TensorBoard starts."""
    if getattr(program, "is_guarded_by_treadle", False):
        return
    program.is_guarded_by_treadle = True
    host, _, port = os.environ["TREADLE_TENSORBOARD_ADDRESS"].rpartition(":")
    given = os.environ.get("TREADLE_TENSORBOARD_TOKEN", "").strip()
    token = given or secrets.token_hex(16)
    path = "/$TREADLE_TENSORBOARD_TOKEN/" if given else f"/{token}/"
    configure = program.TensorBoard.configure

    def make_server(application: Any, flags: Any) -> Any:
        server = program.WerkzeugServer(_behind(token, application), flags)
        message = f"TensorBoard answers on port {port}, only under {path}"
        server.print_serving_message = lambda: print(message, file=sys.stderr, flush=True)
        return server

    def configure_guarded(board: Any, *arguments: Any, **options: Any) -> Any:
        unparsed = configure(board, *arguments, **options)
        flags = vars(board.flags)
        flags.update(host=host.strip("[]"), port=int(port), bind_all=False, path_prefix="")
        # The fast loader is a second server, which answers every user of the node.
        flags["load_fast"] = "false"
        board.server_class = make_server
        return unparsed

    program.TensorBoard.configure = configure_guarded


if __name__ == "__main__":
    from tensorboard import main, program

    guard(program)
    main.run_main()
