"""The numbers that were tuned on dev data, each with its reason. A user's own are in config.py.

Limits and batch sizes were not tuned for quality, and stand beside the code that they bound.
"""

# Pretraining.
PASSES_REMEMBERED = 6  # Weight decay forgets in so many, so no small corpus is learned by heart,
WEIGHT_DECAY = 0.05, 1.0  # and stays in this range.
PATIENCE = 3  # Measurements on dev without a new best, after which `ppvae pretrain` stops.
FEW_TEXTS = 5_000  # With fewer, a language is hardly learned from nothing.
TOKENS_PER_SUBWORD = 60  # A larger vocabulary would have subwords too rare to learn.
FULL_SIZE_FROM = 1_000_000, 45  # The tokens and minutes that the shipped backbones' size needs.
SMALL_SIZE_FROM = 20_000, 2  # With fewer of either, only a tiny one gets anywhere.

# Plugins.
OURS = {  # What `config.ours` leaves unset, unless a model has its own.
    "steps": 500,
    "batch_size": 64,
    "gate_noise": 1.2,
    "self_training": 3.0,
    "sampling": {
        "scale": 0.55,
        "most_scale": 10.0,
        "noise": 0.7,
        "drafts": 10,
        "strictness": 0.15,
        "margin_share": 1.0,
        "temperature": 0.0,
        "min_p": 0.0,
        "opening_heat": 0.0,
        "phrase_bonus": 0.0,
    },
}
# With phrases the temperature varies the texts, so the latent is whole, and has little noise.
PHRASE_SAMPLING = dict(scale=1.1, most_scale=1.25, noise=0.25, temperature=1.4)
LM_SAMPLING = {"scale": 0.62, "most_scale": 1.25, "noise": 0.3, "temperature": 1.0, "min_p": 0.05}
ERROR_CAP = 3.0  # Negatives are pushed until their error is so many times the positives'.
NEGATIVE_SHARE = 0.8  # Of a gate's counter-examples. The pool, the rest, keeps other text out.
RIVALS_PER_CANDIDATE = 5  # Of many rivals few are near, so a negative is the hardest of several,
MOST_CANDIDATES = 8  # up to this number, which bounds the cost.
MOST_RIVALS = 100  # With more, `sharpness` has not been measured.
BALANCED_SIZE = 500  # Smaller classes are repeated up to this, so that all count as negatives.
BEYOND = 0.9  # With so much of a rival longer or shorter than all of it, a condition is of length.
STAND_INS = 2_000  # Texts that older conditions write between them, to serve as negatives.

# Drafting.
VARIETY_POWER = 0.5  # Of `variety`, that the temperature goes with. At 1, it outruns the noise.
OPENING_TOKENS = 2  # That `opening_heat` holds for. They choose what a text is about.
USUAL_WORDS = 10  # With a phrase bonus, temperature and noise are for texts of this length,
LENGTH_POWER = 2.0  # and others' go with this power of their shortness,
LENGTH_FACTOR = 0.5, 1.35  # by a factor in this range.
LONGEST_LATENT = 0.45  # With a phrase bonus, as a root mean square. A sentence's own has 1.
STOCK_WORDS = 3  # A longer text that the corpus has is a recital. "great food !" is none.
MOST_UNSEEN = 1  # One new run of four tokens. With none, long drafts hardly ever pass.
COMMON_TOKENS = 30  # Sound texts repeat the most frequent so many, such as "the", but few others.

# The warnings of `plug`.
RIDGE = 0.5  # Of the linear probe, against latents whose mean variance is 1.
LEAST_SEPARATION = 0.7  # Below it, a plugin is often off condition.
MOST_UNKNOWN = 0.15  # With more unknown words, a backbone writes about other things.
MOST_NATS = 5.2  # A token. Subjects that a shipped model knows cost up to 4.7, and others 5 to 11.
MOST_TOO_LONG = 0.1  # The share of long examples that is worth a warning.

# Combining. A distance of 1 is the length of a typical latent.
PUSH_STEPS = 4  # Each goes up the gate that is met least by then.
COMBINED_DISTANCE = 0.1  # That a latent is pushed, for each condition after the first.
EXCLUDING_DISTANCE = 0.15  # An exclusion adds no latent, and so has only the push.
COMBINED_SHARE, COMBINED_NOISE = 0.5, 0.65  # Of the plugins' latents and noise. More is clumsy.
COMBINED_STRICTNESS = 0.85  # Several gates at their full margins would pass few drafts.
TRIAL_DRAFTS, TRIAL_SHARE = 256, 0.03  # Of so many drafts, this share meets a goal that can be met,
TRIAL_STRICTNESS = 0.7  # at least this clearly.

# Words that a text must have.
WORD_BONUS = 12.0  # Nats. With fewer, hardly a draft has a rare one. A moved latent garbles them.
PROMPTED_WORD_BONUS = 2.5  # For each further phrase. A prompt alone gets one in, but seldom two.
WORDS_DRAFTS = 4  # A trained decoder writes so many times its usual drafts for each text.
WORDS_MIN_P = 0.3  # With less, a prompted model often works them in clumsily.

# Editing.
EDIT_DRAFTS = 48  # Of each text.
EDIT_DISTANCE = 0.1, 0.9  # Each is pushed a distance in this range,
EDIT_LENGTH = 0.6, 1.0  # shortened to a length in this one, so that the decoder mends the grammar,
EDIT_NOISE = 0.0, 0.5  # and given so much noise.
MET_STRICTNESS = 0.5  # Of its margin. Under it a text seldom meets a condition, and is rewritten.
MOST_PAIRED_CHANGES = 6  # A draft with more has too many pairs of changes to try.
FINALISTS = 24  # The edits whose likelihood is measured, which costs most.
GATE_WEIGHT, MOST_LOG_ODDS = 0.11, 2.0  # Past the margin, against the share of words kept.
UNSEEN_WEIGHT = 0.03  # Likewise, for each phrase that the corpus lacks.
NLL_WEIGHT, MOST_NLL_GAIN = 0.15, 0.3  # Likewise, for nats a token. Far likelier is only blander.
MOST_FOREIGN = 0.5  # With so many unknown words, a text is not represented.

# The backbone `english`.
EXAMPLES_PER_PROMPT = 6  # With more, drafts vary less. With fewer, they stray and make less sense.
RIVALS, RIVAL_EXAMPLES = 2, 4  # `augment` shows so many of one of the nearest, as a contrast.
DRAFTS_PER_PROMPT = 16  # Then reading the prompt is a third of the work.
RANGE_FROM = 40  # Examples, whose range of lengths then holds 95% of such texts.
ENGLISH_PLUGINS = {  # In place of those of `config.ours`.
    # A gate is far surer of its few examples than of new texts, so half its margin will do.
    "sampling": {
        "scale": 1.0,
        "noise": 1.0,
        "temperature": 1.0,
        "min_p": 0.05,
        "margin_share": 0.5,
    },
    # Embeddings are far apart and quickly learned. The pool is not of the examples' kind.
    "training": {"steps": 120, "batch_size": 16, "gate_noise": 3.0, "self_training": 0.0},
}

# Confidence on `english`, by a text's cosine to the centre of a condition's examples.
NEAR_LEEWAY = 0.2  # At so much under the examples' own it is a half. With less, broad labels lose.
NEAR_ENOUGH = 0.45  # No more is asked for, however alike the examples are.
NEAR_SLOPE = 25.0  # Log-odds for each unit of cosine, so that a usual text has its gate's.

# A preference, which is learned from kept and rejected rows.
PREFERENCE_WORD = 0.2  # A word's size, beside a latent's of 1. Either alone misses some rules.
PREFERENCE_RIDGE = 0.1
MOST_DISLIKE = 0.35  # Kept is 0 and rejected is 1. Lower costs more drafts, and helps little.

# Augmenting.
TRAINING_SHARE = 0.6  # Of the time, for a backbone that has to be trained.
WRITING_SHARE = 0.9  # By then, the last round of drafts has begun.
SLOT_LEEWAY = 0.1  # By which the share of rows with a placeholder or entity may miss the examples'.
SPREAD_LEEWAY = 0.25  # Likewise, by which the share with one opening or word may exceed theirs.
SHORT_WORD = 3  # Letters. Such a word is no subject.
WORN_SHARE, FRESH_SHARE = 0.02, 0.2  # A pair in so many rows is worn. A row needs so many others.
EXCUSED_ONE_IN = 4  # Of the drafts that bunch. So at worst a label takes so many times the drafts.
NEAR_COPY = 0.85  # The `difflib` ratio of words from which a draft adds nothing to an input.

# When `evaluate` names a label. Real rows of BANKING77 stay within these.
LOOK_ON_LABEL, LOOK_VARIETY = 0.75, 0.6  # Under these shares of the real rows' figures,
LOOK_COPIES = 0.25  # with so many more near-copies than real rows have of each other,
LOOK_DETECTABLE = 0.9  # or if a classifier so often tells a row's source.
LOOK_BUNCHED = 0.5  # Or if an opening or a word is in a share of its rows that is so much larger,
LOOK_CHANCE = 0.005  # which chance would give at most so often.
