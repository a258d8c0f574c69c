/*
 * Answers GET and HEAD of /metrics with the last text that it was given, from a thread of its own.
 * A request starts no other work, and no client can make another wait.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define SERVER_MAX_CLIENTS 32
#define SERVER_MAX_REQUEST 8192

struct server;

/* Takes over the listening socket, even if it fails. A connection lasts at most `patience_ms`. */
struct server *server_start(int listener, int patience_ms, struct text first, struct error *err);
/* Copies the text. Answers that are under way keep the one that they began with. */
void server_publish(struct server *server, struct text text);
/* Accepts NULL. */
void server_stop(struct server *server);
