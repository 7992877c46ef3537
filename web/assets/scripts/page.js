// The server renders every page. These modules keep it fresh, and add what only a browser can know.

import "./comments.js";
import "./diff.js";
import "./diff-keys.js";
import "./forms.js";
import "./keys.js";
import "./log.js";
import "./queue.js";
import "./selection.js";
import "./send-back.js";
import { keepFresh } from "./refresh.js";

keepFresh();
