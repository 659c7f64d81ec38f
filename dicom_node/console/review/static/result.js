// The page on which a reader checks, corrects and signs one result.

import { bindKeys, byId, make } from "./dom.js";
import { FociViewer } from "./foci.js";
import { Session, tellError } from "./session.js";
import { offerToSign } from "./signing.js";

/** @typedef {Record<string, string>} Texts */
/**
 * @typedef {object} Result
 * @property {string} reason Why it is declined, if it is
 * @property {Texts} typed
 * @property {Texts | null} stated The header's inputs of the SUV
 * @property {import("./foci.js").Pet | null} pet
 */
/** @typedef {{isBusy: boolean, isSending: boolean, isSigned: boolean, text: string, pictures: string[]}} Standing */

const POLL_MS = 250;
const MOST_DELIVERY_POLLS = 40;

const page = byId("review", HTMLElement);
const form = byId("typed", HTMLFormElement);
const fields = [...form.querySelectorAll("input")];
/** @type {Session<import("./session.js").State & Result>} */
const session = new Session(show);
const viewer = new FociViewer(session);
/**
 * The values with which the shown numbers were calculated.
 * @type {Texts | undefined}
 */
let applied;

/** @param {import("./session.js").State & Result} result */
function show({ reason, typed, stated, pet }) {
  page.classList.toggle("has-viewer", Boolean(pet));
  page.classList.add("is-open");
  Object.assign(byId("reason", HTMLElement), { textContent: reason, hidden: !reason });
  byId("sign", HTMLButtonElement).disabled = Boolean(reason);
  const inputs = byId("suv-inputs", HTMLDetailsElement);
  inputs.hidden = !stated;
  inputs.open ||= Boolean(reason) || Object.values(typed).some(Boolean);
  for (const field of fields) {
    field.placeholder = stated?.[field.name] || "missing";
    if (typed[field.name] !== applied?.[field.name]) field.value = typed[field.name];
  }
  applied = typed;
  if (pet) viewer.show(pet);
}

/** Have whatever is typed in the form take effect, and tell whether it has. */
async function applyTyped() {
  if (fields.every((field) => field.value === applied?.[field.name])) return true;
  const typed = Object.fromEntries(fields.map((field) => [field.name, field.value]));
  const isApplied = await session.change({ ...session.draft, typed });
  if (isApplied) for (const field of fields) field.value = applied?.[field.name] ?? "";
  return isApplied;
}

/** Show how the result stands, and return once no job is making a newer one. */
async function followResult(deliveryPolls = MOST_DELIVERY_POLLS) {
  for (;;) {
    /** @type {Standing} */
    const { isBusy, isSending, isSigned, text, pictures } = await (
      await session.ask("standing")
    ).json();
    Object.assign(byId("standing", HTMLElement), {
      textContent: text,
      className: isSigned ? "signed" : "",
    });
    if (!isBusy) {
      const images = pictures.map((src, n) =>
        make("img", { loading: "lazy", alt: `Page ${n + 1}`, src }),
      );
      if (deliveryPolls === MOST_DELIVERY_POLLS)
        byId("captures", HTMLElement).replaceChildren(...images);
      if (isSending && deliveryPolls)
        setTimeout(() => followResult(deliveryPolls - 1).catch(tellError), POLL_MS);
      return;
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  applyTyped();
});
form.oninput = () => (byId("save", HTMLButtonElement).disabled = false);
byId("save", HTMLButtonElement).onclick = async () =>
  (await applyTyped()) && session.save(followResult);
byId("sign", HTMLButtonElement).onclick = async () =>
  (await applyTyped()) && offerToSign(session, followResult);
bindKeys(viewer.keys);
session.refresh();
followResult().catch(tellError);
