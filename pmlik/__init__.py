from pmlik.errors import FitError, InputError, PmlikWarning
