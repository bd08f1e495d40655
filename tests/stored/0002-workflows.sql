INSERT INTO orchestrator_definitions ("digest", "body", "loose_since") VALUES
('3b9f01cdc3812796d1b398912bfc7550', '{"format":1,"team":{"name":"remind","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:remind","label":"remind"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.440817),
('6fabd65cb4ce7f567062bad3107e6ab9', '{"format":1,"team":{"name":"ship","description":"It is stored with `paid` taken, `address` in its inbox, and `packed` still to come.","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:ship","label":"ship"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.5221941),
('eb75b90f0ed7517ece3c8e3017ea9d1a', '{"format":1,"team":{"name":"order","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:order","label":"order"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000001.001616),
('f4af1f85e8f45cd3660820fb90085824', '{"format":1,"team":{"name":"race","description":"","agents":[],"model":null,"max_retries":3,"step_timeout":3600.0,"deps":null,"function":{"$code":"tests.stored.workflows:race","label":"race"},"timeout":null,"force_model":false,"parameters":[],"kind":"workflow"}}', 1600000000.8520758);

INSERT INTO orchestrator_runs ("id", "id_is_generated", "team", "definition", "nonce", "version", "origin", "local", "status", "error", "error_code", "queue", "rank", "start_at", "tenant", "gate", "called_at", "deferred_order", "conversation", "ordinal", "is_interrupted", "notify", "forked_from", "family", "holds", "flow_state", "budget", "last_event", "last_read", "last_step", "open_requests", "has_waits", "is_asleep", "parent_id", "root_id", "batch", "item", "reported", "has_children", "has_open_batches", "has_halted_child", "is_paused_below", "deliveries", "woken_at", "due_at", "attended_by", "attended_until", "created_at", "updated_at", "progressed_at") VALUES
('asleep', FALSE, 'remind', '3b9f01cdc3812796d1b398912bfc7550', 'eb3d91f2b56b3896a6c8890edc7cd38b', -3058400924978740020, '{}', FALSE, 'running', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000001.486888}},"seed":"1b49d08124ed11f71ae99120faa7b7a2"}', NULL, 4, 4, 1, 0, TRUE, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, 1600259201.5746672, 'host-21676-f66244', 1600000011.486888, 1600000001.440817, 1600000001.5746672, 1600000001.5431914),
('cancelled', FALSE, 'race', 'f4af1f85e8f45cd3660820fb90085824', '9c6fc181745e79fb0ba93d953a4e008c', -1476054140476026064, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.8863873}},"seed":"ee870d93b4b47e90b9626ca0d56f9953"}', NULL, 6, 6, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.8520758, 1600000000.9591696, 1600000000.9511747),
('question', FALSE, 'order', 'eb75b90f0ed7517ece3c8e3017ea9d1a', '158a286f534a244e4f3f42f7afa10236', -1932104729863007198, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"requests":1,"worked":0.31691908836364746}},"seed":"791ad94931d5bf67c4ab92a3fe967228"}', NULL, 4, 4, 1, 1, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000001.001616, 1600000001.3556404, 1600000001.3264272),
('signal', FALSE, 'ship', '6fabd65cb4ce7f567062bad3107e6ab9', '170326804382da8b201137e6c5a783fd', -8487356775020453065, '{}', FALSE, 'waiting', NULL, NULL, 'default', 2, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"version":1,"open":{"0":{"state":{"phase":"working"},"working_since":1600000000.630635}},"seed":"60ec873f65e129a393a3df8ab429f728"}', NULL, 8, 8, 1, 0, TRUE, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, 0.0, 1600000000.5221941, 1600000000.7664957, 1600000000.7518556);

INSERT INTO orchestrator_calls ("run_id", "step", "place", "epoch", "parent", "task", "variant", "made_after", "turn", "cancelled_after", "exempt", "attempt", "kind", "name", "agent", "request", "effect", "outcome", "forgotten", "failed", "in_doubt", "model_calls", "input_tokens", "output_tokens", "cost_usd", "estimated_tokens", "estimated_usd", "started_at", "finished_at", "finished_after", "due_at") VALUES
('asleep', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'remind', '{"what":"invoice"}', NULL, '{"value":"invoice"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.5384946, 1600000001.5431914, 2, NULL),
('asleep', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'sleep', '', '', '259200.0', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.5746672, NULL, NULL, 1600259201.5746672),
('cancelled', 1, '1', 1, '', 'main', NULL, 0, NULL, NULL, NULL, 1, 'signal', 'go', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.939852, NULL, NULL, NULL),
('cancelled', 1, '2', 1, '', 'main/quote#1', NULL, 0, NULL, 1, NULL, 1, 'signal', 'offer', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.939852, NULL, NULL, NULL),
('cancelled', 1, '3', 1, '', 'main/quote#1', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'race', '{"what":"own price"}', NULL, '{"value":"own price"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.9467404, 1600000000.9511747, 4, NULL),
('question', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'tool', 'note', 'order', '{"what":"catalogue"}', NULL, '{"value":"catalogue"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000001.055069, 1600000001.3264272, 2, NULL),
('question', 1, '2', 1, '', 'main', NULL, 1, NULL, NULL, NULL, 1, 'ask', 'user', '', '"01c758109daf5d9001019f380461e38f"', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.3477345, NULL, NULL, NULL),
('question', 1, '2.1', 1, '2', 'main', NULL, 0, NULL, NULL, NULL, 1, 'request', '', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000001.3556404, NULL, NULL, NULL),
('signal', 1, '1', 1, '', 'main', NULL, 0, 1, NULL, NULL, 1, 'signal', 'paid', '', 'null', NULL, '{"value":40}', NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.7220974, 1600000000.7220974, 5, NULL),
('signal', 1, '2', 1, '', 'main', NULL, 1, 2, NULL, NULL, 1, 'tool', 'note', 'ship', '{"what":"paid 40"}', NULL, '{"value":"paid 40"}', NULL, FALSE, FALSE, 0, 0, 0, 0.0, NULL, NULL, 1600000000.7478383, 1600000000.7518556, 6, NULL),
('signal', 1, '3', 1, '', 'main', NULL, 2, NULL, NULL, NULL, 1, 'signal', 'packed', '', 'null', NULL, NULL, NULL, FALSE, FALSE, 0, 0, 0, NULL, NULL, NULL, 1600000000.7664957, NULL, NULL, NULL);

INSERT INTO orchestrator_events ("run_id", "number", "type", "scope", "time", "after_read", "data") VALUES
('asleep', 1, 'run:started', 0, 1600000001.440817, 0, '{"seed":"1b49d08124ed11f71ae99120faa7b7a2"}'),
('asleep', 2, 'workflow:started', 0, 1600000001.486888, NULL, '{}'),
('asleep', 3, 'tool:called', 0, 1600000001.5431914, 2, '{"step":1,"agent":"remind","tool":"note","place":"1"}'),
('asleep', 4, 'wait:started', 0, 1600000001.5746672, 2, '{"step":1,"agent":"remind","place":"2","until":"2020-09-16T12:26:41.574667Z"}'),
('cancelled', 1, 'run:started', 0, 1600000000.8520758, 0, '{"seed":"ee870d93b4b47e90b9626ca0d56f9953"}'),
('cancelled', 2, 'workflow:started', 0, 1600000000.8863873, NULL, '{}'),
('cancelled', 3, 'wait:started', 0, 1600000000.939852, 2, '{"step":1,"agent":"race","place":"1","signal":"go"}'),
('cancelled', 4, 'wait:started', 0, 1600000000.939852, 2, '{"step":1,"agent":"race","place":"2","signal":"offer"}'),
('cancelled', 5, 'tool:called', 0, 1600000000.9511747, 2, '{"step":1,"agent":"race","tool":"note","place":"3"}'),
('cancelled', 6, 'wait:ended', 0, 1600000000.9591696, 2, '{"step":1,"agent":"race","place":"2","signal":"offer","how":"cancelled"}'),
('question', 1, 'run:started', 0, 1600000001.001616, 0, '{"seed":"791ad94931d5bf67c4ab92a3fe967228"}'),
('question', 2, 'workflow:started', 0, 1600000001.0387208, NULL, '{}'),
('question', 3, 'tool:called', 0, 1600000001.3264272, 2, '{"step":1,"agent":"order","tool":"note","place":"1"}'),
('question', 4, 'request:opened', 0, 1600000001.3556404, 2, '{"request":"r4","question":{"prompt":"What shall I order?","agent":"user","needs_text":true,"result_schema":{"$ref":"#/$defs/Order","$defs":{"Order":{"properties":{"item":{"title":"Item","type":"string"},"price":{"anyOf":[{"type":"number"},{"type":"string"}],"title":"Price"}},"required":["item","price"],"title":"Order","type":"object"}}}},"step":1}'),
('signal', 1, 'run:started', 0, 1600000000.5221941, 0, '{"seed":"60ec873f65e129a393a3df8ab429f728"}'),
('signal', 2, 'signal:received', 0, 1600000000.5480018, 0, '{"name":"paid","data":40,"id":"d8c86bf169956bb0"}'),
('signal', 3, 'signal:received', 0, 1600000000.5628076, 0, '{"name":"address","data":"Quay 7","id":"address-1"}'),
('signal', 4, 'workflow:started', 0, 1600000000.630635, NULL, '{}'),
('signal', 5, 'wait:started', 0, 1600000000.7220974, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid"}'),
('signal', 6, 'wait:ended', 0, 1600000000.7220974, 4, '{"step":1,"agent":"ship","place":"1","signal":"paid","how":"received"}'),
('signal', 7, 'tool:called', 0, 1600000000.7518556, 4, '{"step":1,"agent":"ship","tool":"note","place":"2"}'),
('signal', 8, 'wait:started', 0, 1600000000.7664957, 4, '{"step":1,"agent":"ship","place":"3","signal":"packed"}');

INSERT INTO orchestrator_requests ("run_id", "id", "status", "opened", "answered", "scope", "deadline", "step", "place") VALUES
('question', 'r4', 'open', 4, NULL, 0, NULL, 1, '2.1');

INSERT INTO orchestrator_signals ("run_id", "number", "name", "id", "step", "place") VALUES
('signal', 2, 'paid', 'd8c86bf169956bb0', 1, '1'),
('signal', 3, 'address', 'address-1', NULL, NULL);

INSERT INTO orchestrator_steps ("run_id", "number", "type", "work", "scope", "definition", "delivery", "position", "state_at", "clashes", "made_at", "ended_at", "queue", "rank", "tenant", "since", "status", "epoch", "attempt", "max_retries", "retries", "losses", "timeout", "worked", "outage_since", "sent_at", "due_at", "parked_for", "guesses", "worker", "claim_token", "claimed_at", "lease_until", "declined_by") VALUES
('asleep', 1, 'workflow:function', '{"agent":"remind"}', 0, '3b9f01cdc3812796d1b398912bfc7550', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.581793, 'sleeping', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.4945452, 1600259201.5746672, NULL, NULL, 'host-21676-f66244', '1ade87eeeba7b9fc', 1600000001.5017178, 1600000011.5017178, NULL),
('cancelled', 1, 'workflow:function', '{"agent":"race"}', 0, 'f4af1f85e8f45cd3660820fb90085824', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000000.9648092, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.889399, NULL, NULL, NULL, 'host-21676-9d893a', 'ce4c166fbefee908', 1600000000.897599, 1600000010.897599, NULL),
('question', 1, 'workflow:function', '{"agent":"order"}', 0, 'eb75b90f0ed7517ece3c8e3017ea9d1a', FALSE, 2, 2, NULL, 2, NULL, 'default', 2, '', 1600000001.388666, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000001.0387208, NULL, NULL, NULL, 'host-21676-026e95', 'da0b85b3bb4be53c', 1600000001.0460844, 1600000011.0460844, NULL),
('signal', 1, 'workflow:function', '{"agent":"ship"}', 0, '6fabd65cb4ce7f567062bad3107e6ab9', FALSE, 4, 4, NULL, 4, NULL, 'default', 2, '', 1600000000.7739446, 'asking', 1, 1, 3, 0, 0, 3600.0, 0.0, NULL, 1600000000.6487863, NULL, NULL, NULL, 'host-21676-115e45', '052adaf5ccae79d7', 1600000000.6583788, 1600000010.6583788, NULL);

